"""Makes an op of a plain function, by calling it: its sizes, outputs, types and nature."""

from kassay._job import Code, Job
from kassay._worker.nature import can_be_traced, find_nature
from kassay._worker.outputs import find_outputs
from kassay._worker.plain import Plain
from kassay._worker.probe import Probe


def infer(job: Job, code: Code) -> Plain:
    """The op has no backward yet, and `differentiable` is what the reference could give."""
    probe = Probe(job, code)
    probe.find_start()
    if probe.plain.library == "torch":
        from kassay._worker.stores import find_distinct_indices

        find_distinct_indices(probe)
    lattices = {name: probe.lattice(name) for name in probe.dimensions}
    find_outputs(probe, probe.points(lattices))
    probe.update(is_traced=can_be_traced(probe))
    find_nature(probe, lattices)
    questions = ["defined_at", *["valid"] * (code.valid is not None)]
    probe.update(questions=(*questions, *["traced_budget"] * probe.plain.is_traced))
    return probe.plain
