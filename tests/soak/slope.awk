# Reads lines of "SECONDS PROCESS DESCRIPTORS THREADS PRIVATE_KIB SHARED_KIB", and fails if any of those grows.
# It is given `span`, the seconds of the run, and `count`, the number of processes.
#
# The first quarter of the run warms up. The rest is cut into windows, and a line is fitted to their
# interquartile means. Those leave out what a fault opens or closes for a moment, and unlike medians
# they do not jump where a count spends half its time at each of two values.
BEGIN {
  windows = 9
  figures = split("descriptors,threads,KiB private,KiB shared", names, ",")
  split("1 1 1024 1024", limits) # The rise over all the windows must stay below these.
}

# Keeps each window's values in order.
function insert(key, value, at) {
  for (at = ++size[key]; at > 1 && values[key, at - 1] > value; at--) values[key, at] = values[key, at - 1]
  values[key, at] = value
}

function interquartile_mean(key, quarter, at, sum) {
  if (!(key in size)) {
    missing = 1
    return 0
  }
  quarter = int(size[key] / 4)
  for (at = quarter + 1; at <= size[key] - quarter; at++) sum += values[key, at]
  return sum / (size[key] - 2 * quarter)
}

{
  window = int(($1 / span - 0.25) / 0.75 * windows + 1)
  if (window < 1 || window > windows) next
  processes[$2]
  for (i = 1; i <= figures; i++) insert($2 SUBSEP i SUBSEP window, $(2 + i) + 0)
}

END {
  for (process in processes) {
    count--
    line = process ":"
    for (i = 1; i <= figures; i++) {
      moment = spread = 0
      for (window = 1; window <= windows; window++) {
        last = interquartile_mean(process SUBSEP i SUBSEP window)
        offset = window - (windows + 1) / 2
        moment += offset * last
        spread += offset * offset
      }
      rise = moment / spread * windows
      if (rise >= limits[i]) grows = 1
      line = line sprintf(" %.0f %s (%+.1f)", last, names[i], rise)
    }
    print line
  }
  if (count != 0 || missing) print "samples are missing"
  exit count != 0 || missing || grows
}
