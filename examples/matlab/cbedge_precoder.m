function w = cbedge_precoder(tables, index)
% The precoder for one index: complex (subcarrier, antenna), with unit-norm rows.
% The received signal on subcarrier f is sum(h(f, :) .* w(f, :)), with no conjugate.
%
%   tables = load('table.mat');        % from: cbedge export site.cbk -o table.mat
%   w = cbedge_precoder(tables, 677);
%
% index: a number counted from 0, or beyond 53 bits a row of bytes.

index = double(index);  % integer types saturate: uint8(255) + 1 is 255
weights = 1;
if tables.bits > 53
    weights = 256 .^ (ceil(tables.bits / 8) - 1:-1:0);
end
if ~isequal(size(index), size(weights)) || any(index < 0 | index ~= fix(index)) ...
        || index(1) * weights(1) >= 2 ^ tables.bits
    error('cbedge:index', 'Expected one index of %d bits, as a row of feedback.index.', tables.bits);
end
switch tables.kind
    case 'gain'
        w = repmat(tables.beams(index + 1, :), tables.subcarriers, 1);
    case 'cnn'
        taps = reshape(tables.codewords(index + 1, :, :), [], tables.antennas);
        turns = (0:tables.subcarriers - 1)' * (tables.first_tap + (0:size(taps, 1) - 1));
        w = conj(exp(-2j * pi * turns / tables.subcarriers) * double(taps));
    case 'stages'
        w = sum_of_stages(tables, split_fields(index, tables.bits, double(tables.widths)));
    otherwise
        error('cbedge:kind', 'This function cannot expand the kind %s.', tables.kind);
end
w = w ./ sqrt(sum(abs(w) .^ 2, 2));
end

function fields = split_fields(index, bits, widths)
if bits <= 53
    digits = dec2bin(index, bits);
else
    digits = reshape(dec2bin(index, 8)', 1, []);
    digits = digits(end - bits + 1:end);
end
fields = cellfun(@bin2dec, mat2cell(digits, 1, widths));
end

function w = sum_of_stages(tables, fields)
sizes = diff(double(tables.edges));
from_middle = (0:numel(sizes) - 1)' - (numel(sizes) - 1) / 2;
shapes = size(tables.shapes, 1);
terms = zeros(numel(sizes), tables.antennas);
for stage = 1:numel(fields) - 1
    quarter_turns = mod(fields(stage + 1), 4);
    place = floor(fields(stage + 1) / 4);
    d = floor(place / shapes);
    shape = mod(place, shapes);
    delay = (-1) ^ d * tables.delays(stage, floor(d / 2) + 1);
    ramp = exp(2j * pi * (quarter_turns / 4 + tables.phases(stage) + delay * from_middle));
    terms = terms + tables.amplitudes(stage, d + 1, shape + 1) * ramp * tables.shapes(shape + 1, :);
end
by_subband = tables.beams(fields(1) + 1, :) + tables.carriers(fields(1) + 1, :) .* terms;
w = by_subband(repelem(1:numel(sizes), sizes), :);
end
