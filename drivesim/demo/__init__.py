"""The generated street and its ray caster."""
