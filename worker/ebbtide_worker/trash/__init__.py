"""The trash: copies of swept data, which can be restored until they are destroyed."""
