"""The choice of solver."""

from thurstone.data.comparisons import Comparisons
from thurstone.settings import Settings, Terms
from thurstone.solvers.base import Solver
from thurstone.solvers.case5 import Case5Solver
from thurstone.solvers.general import NewtonSolver
from thurstone.solvers.problem import Problem, build_problem


def create_solver(data: Comparisons, settings: Settings) -> Solver:
    """Creates the fastest solver that supports `settings`. It solves nothing until it is asked."""
    return select_solver(build_problem(data, settings, settings.terms))


def create_solver_with_scale_sd(problem: Problem, scale_sd: float) -> Solver:
    """Creates a solver of `problem` under another width of the scale's prior."""
    prior = problem.inputs.prior._replace(scale_sd=scale_sd)
    return select_solver(problem._replace(inputs=problem.inputs._replace(prior=prior)))


def select_solver(problem: Problem) -> Solver:
    """Creates the fastest solver that supports `problem`."""
    terms = problem.spec.terms
    is_case5 = not problem.spec.is_psychometric and terms == Terms(terms.link)
    return Case5Solver(problem) if is_case5 else NewtonSolver(problem)
