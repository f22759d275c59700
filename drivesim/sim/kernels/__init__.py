"""What runs at every step for every actor. Points and directions are complex numbers, as in `sim.plane`."""
