#!/usr/bin/env python3
import sys

for line in sys.stdin.buffer:
    words = line.split()
    if not words:
        print("reporter:counter:Text,Blank lines,1", file=sys.stderr)
    for word in words:
        sys.stdout.buffer.write(word + b"\t1\n")
