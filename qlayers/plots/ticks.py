"""Ticks of logarithmic axes."""

from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter


def label_log_axis(axis: Axis) -> None:
    """With plain numbers, enough to read the scale by and few enough to fit. Call it once the data are drawn."""
    low, high = axis.get_view_interval()
    span = high / low
    steps = (1,) if span > 3000 else (1, 3) if span > 30 else (1, 2, 5)
    ticks = LogLocator(subs=steps, numticks=8) if span > 5 else MaxNLocator(4, steps=[1, 2, 5, 10])
    axis.set(major_locator=ticks, major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
