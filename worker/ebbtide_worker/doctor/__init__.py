"""`ebbtide doctor`: what a newcomer should know before the first sweep. Nothing here writes."""
