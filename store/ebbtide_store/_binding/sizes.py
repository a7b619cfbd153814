"""How much space a layout's tables take."""
