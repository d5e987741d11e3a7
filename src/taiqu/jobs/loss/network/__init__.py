"""What voltages and currents say of an area's network."""
