"""The sample application behind `ebbtide demo --serve`."""
