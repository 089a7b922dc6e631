function [w, age, rank, cqi, slot] = cbedge_latest(file, ue)
% A UE's newest precoder, shaped as cbedge_decode gives it, the seconds since it arrived, its rank,
% its CQI or -1, and its frame's slot or -1. All are empty until that UE has reported.
%
%   % while this runs: cbedge serve site.cbk --port 5600 --latest latest.mat
%   [w, age] = cbedge_latest('latest.mat', 7);

latest = load(file);
row = find(latest.ue == ue);
if isempty(row)
    [w, age, rank, cqi, slot] = deal([]);
    return
end
sizes = size(latest.precoders);
w = reshape(latest.precoders(row, :), [sizes(2:end), 1]);
[rank, cqi] = deal(double(latest.rank(row)), double(latest.cqi(row)));
slot = double(latest.slot(row));
if exist('OCTAVE_VERSION', 'builtin')
    age = time() - latest.arrival_time(row);
else
    age = posixtime(datetime('now', 'TimeZone', 'UTC')) - latest.arrival_time(row);
end
end
