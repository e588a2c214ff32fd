"""A stored pickle of a `Decontaminator` may name it here."""

from fim._inputs.problem_search import Decontaminator as Decontaminator
