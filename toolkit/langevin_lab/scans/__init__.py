"""From a scientist's file to problems. For CT: counts to line integrals, stripes, the views' angles and the axis."""
