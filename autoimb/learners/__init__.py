"""Every built-in learner, by name. To add one, add an entry to a family's `LEARNERS`."""

from autoimb.learners import balancing, boosting, forests, smooth
from autoimb.learners.base import Learner

LEARNERS: dict[str, Learner] = {
    learner.name: learner for family in (smooth, forests, boosting, balancing) for learner in family.LEARNERS
}
