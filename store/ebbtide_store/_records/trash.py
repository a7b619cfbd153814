"""The trash: copies of swept units, each kept until its date."""
