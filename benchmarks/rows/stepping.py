"""The environment, alone and in Gymnasium's vectors."""

from rows.table import Figure, row


@row("step-state", "a step without sensors", "state", None)
@row("step-surround", "a step with six 1600 x 900 cameras and a LiDAR", "surround", 12, targeted=True)
@row("step-small", "a step with one 256 x 80 camera", "small", 0.15, targeted=True)
@row("step-full", "a step with one full-size camera and the LiDAR", "full", 1.1, targeted=True)
def step(inputs, kind, most):
    from environment import kinds, step_ms

    import drivesim

    work, runs, settings = kinds(scene := drivesim.Scene.load(inputs.scene))[kind]
    yield Figure(f"step, {work}", step_ms(scene, inputs.count(runs), inputs.seed, **settings), "ms", most)


@row("vector-async", "gym.make_vec with a process for each environment", "async", 2)
@row("vector-sync", "gym.make_vec in one process", "sync", 8)
def vector(inputs, mode, count):
    from environment import kinds, step_ms

    import drivesim

    known = kinds(scene := drivesim.Scene.load(inputs.scene))
    for work, runs, settings in (known["small"], known["state"]):
        all_ms = step_ms(scene, inputs.count(runs // 2), inputs.seed, (count, mode), **settings)
        yield Figure(f"step of each of {count}, {mode}, {work}", all_ms / count, "ms")
