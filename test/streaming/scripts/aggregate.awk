BEGIN { FS = "," }
{
  print "LongValueSum:sum " $1 "\t" $3
  print "longvaluemax:max " $1 "\t" $3
  print "LongValueMin:min:" $1 "\t" $3
  print "DoubleValueSum:halves " $1 "\t" $3 ".5"
  print "StringValueMax:last " $1 "\t" $2
  print "StringValueMin:first " $1 "\t" $2
  print "UniqValueCount:days " $1 "\t" $2
  print "ValueHistogram:spread " $1 "\t" $2 (NR % 2 ? "" : "\t3")
}
END { print "LongValueSum:wraps\t9223372036854775807"; print "LongValueSum:wraps\t+2"; print "DoubleValueSum:large\t1e10" }
