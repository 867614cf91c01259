"""Public benchmarks as environments. An instance of each class is an `--env` function."""

from skillgraph.runs.benchmarks.alfworld_games import Alfworld
from skillgraph.runs.benchmarks.skillsbench import SkillsBench
from skillgraph.runs.benchmarks.tau2_bench import Tau2

__all__ = ["Alfworld", "SkillsBench", "Tau2"]
