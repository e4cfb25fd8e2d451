"""From a CT scanner's file to a problem: counts to line integrals, stripes, the views' angles and the axis."""
