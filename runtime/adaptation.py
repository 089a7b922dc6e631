"""The CQI that a UE reports, from the SINR that its precoder would give."""
