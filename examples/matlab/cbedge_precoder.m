function w = cbedge_precoder(tables, index, rank, bits)
% The precoder for one report, with unit-norm rows. UE antenna r receives layer l on subcarrier f
% through sum(h(r, f, :) .* w(l, f, :)), with no conjugate.
%
%   tables = load('table.mat');              % from: cbedge export site.cbk -o table.mat
%   w = cbedge_precoder(tables, 677);        % a bare index: complex (subcarrier, antenna)
%   w = cbedge_precoder(tables, 677, 2, 40); % rank 2 in 40 bits: (layer, subcarrier, antenna)
%
% index: a number counted from 0, or for a codebook beyond 53 bits a row of bytes.

if nargin < 3, rank = 1; end
if nargin < 4, bits = tables.bits; end
% Integer types saturate: uint8(255) + 1 is 255.
[index, rank, bits] = deal(double(index), double(rank), double(bits));
check_size(tables, rank, bits);
digits = binary_digits(index, tables.bits, bits);
switch tables.kind
    case 'gain'
        layers = {repmat(tables.beams(index + 1, :), tables.subcarriers, 1)};
    case 'cnn'
        taps = reshape(tables.codewords(index + 1, :, :), [], tables.antennas);
        turns = (0:tables.subcarriers - 1)' * (tables.first_tap + (0:size(taps, 1) - 1));
        layers = {conj(exp(-2j * pi * turns / tables.subcarriers) * double(taps))};
    case {'stages', 'layers'}
        layers = staged_layers(tables, digits, rank);
    otherwise
        error('cbedge:kind', 'This function cannot expand the kind %s.', tables.kind);
end
w = orthonormal(layers);
if nargin >= 3
    w = permute(w, [3 1 2]);
end
end

function check_size(tables, rank, bits)
[most_rank, fewest_bits] = deal(1, tables.bits);
if isfield(tables, 'layers'), most_rank = tables.layers; end
if isfield(tables, 'favourites'), fewest_bits = rank * double(tables.widths(1)); end
if ~ismember(rank, 1:most_rank) || ~ismember(bits, fewest_bits:tables.bits)
    error('cbedge:report', 'These tables have no report of rank %d in %d bits.', rank, bits);
end
end

function digits = binary_digits(index, stored_bits, bits)
[count, width] = deal(1, 53);
if stored_bits > 53
    [count, width] = deal(ceil(stored_bits / 8), 8);
end
fits = isequal(size(index), [1 count]) && all(index >= 0 & index < 2 ^ width & index == fix(index));
if fits
    digits = reshape(dec2bin(index, width)', 1, []);
    fits = all(digits(1:end - bits) == '0');
end
if ~fits
    error('cbedge:index', 'Expected one index of %d bits, as a row of feedback.index.', bits);
end
digits = digits(end - bits + 1:end);
end

function layers = staged_layers(tables, digits, rank)
% The layers share the bits equally, and the first ones get any that are left.
shares = mat2cell(digits, 1, floor((numel(digits) + rank - (1:rank)) / rank));
[layers{1}, carrier] = sum_of_stages(tables, '', shares{1});
for layer = 2:rank
    layers{layer} = carrier .* sum_of_stages(tables, 'later_', shares{layer});
end
end

function [x, carrier] = sum_of_stages(tables, prefix, digits)
own = @(name) double(tables.([prefix name]));
[beams, carriers, shapes] = deal(own('beams'), own('carriers'), own('shapes'));
[delays, phases, amplitudes] = deal(own('delays'), own('phases'), own('amplitudes'));
full_widths = double(tables.widths(:)');
widths = diff([0, min(cumsum(full_widths), numel(digits))]);
fields = cellfun(@bin2dec, mat2cell(digits, 1, widths(widths > 0)));

sizes = diff(double(tables.edges));
from_middle = (0:numel(sizes) - 1)' - (numel(sizes) - 1) / 2;
terms = zeros(numel(sizes), tables.antennas);
for stage = 1:numel(fields) - 1
    quarter_turns = mod(fields(stage + 1), 4);
    place = floor(fields(stage + 1) / 4);
    if widths(stage + 1) < full_widths(stage + 1)
        favourites = own('favourites');
        favourites = favourites(favourites < 2 ^ full_widths(stage + 1) / 4);
        place = favourites(place + 1);
    end
    d = floor(place / size(shapes, 1));
    shape = mod(place, size(shapes, 1));
    delay = (-1) ^ d * delays(stage, floor(d / 2) + 1);
    ramp = exp(2j * pi * (quarter_turns / 4 + phases(stage) + delay * from_middle));
    terms = terms + amplitudes(stage, d + 1, shape + 1) * ramp * shapes(shape + 1, :);
end
[beam, carrier] = deal(beams(fields(1) + 1, :), carriers(fields(1) + 1, :));
x = beam + carrier .* terms;
cancelled = sum(abs(x) .^ 2, 2) < 1e-12;
x(cancelled, :) = repmat(beam, nnz(cancelled), 1);
x = x(repelem(1:numel(sizes), sizes), :);
end

function w = orthonormal(layers)
% Gram-Schmidt on each subcarrier: (subcarrier, antenna, layer). A layer that lies within the
% earlier ones gives way to the first antenna that they leave free.
w = zeros([size(layers{1}), 0]);
for layer = 1:numel(layers)
    x = layers{layer};
    lost = sum(abs(outside(w, x)) .^ 2, 2) <= 1e-6 * sum(abs(x) .^ 2, 2);
    for f = find(lost)'
        free = find(sum(abs(w(f, :, :)) .^ 2, 3) < (layer - 0.5) / size(x, 2), 1);
        x(f, :) = (1:size(x, 2)) == free;
    end
    x = outside(w, x);
    w(:, :, layer) = x ./ sqrt(sum(abs(x) .^ 2, 2));
end
end

function x = outside(w, x)
for layer = 1:size(w, 3)
    x = x - w(:, :, layer) .* sum(conj(w(:, :, layer)) .* x, 2);
end
end
