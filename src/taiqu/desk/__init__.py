"""The desk: taiqu in the browser, served to this computer only."""
