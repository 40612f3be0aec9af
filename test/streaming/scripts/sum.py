#!/usr/bin/env python3
import sys
from itertools import groupby

pairs = (line.rsplit(b"\t", 1) for line in sys.stdin.buffer)
for word, group in groupby(pairs, lambda pair: pair[0]):
    sys.stdout.buffer.write(b"%s\t%d\n" % (word, sum(int(count) for _, count in group)))
