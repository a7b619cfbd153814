"""The web console under `/console/`: pages rendered on the server from the commands' reports."""
