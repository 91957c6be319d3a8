"""The families. Importing one here is all that it takes to make it known to snapshots."""

from stream_nb.families.bernoulli import Bernoulli
from stream_nb.families.categorical import Categorical
from stream_nb.families.family import FAMILIES, Family, from_settings
from stream_nb.families.gaussian import Gaussian
from stream_nb.families.histogram import Histogram
from stream_nb.families.ignore import Ignore
from stream_nb.families.joint_gaussian import JointGaussian
from stream_nb.families.pairs import Pairs
from stream_nb.families.poisson import Poisson
from stream_nb.families.text import Text
from stream_nb.families.vocabulary import Complement, Multinomial

__all__ = [
    "FAMILIES",
    "Bernoulli",
    "Categorical",
    "Complement",
    "Family",
    "Gaussian",
    "Histogram",
    "Ignore",
    "JointGaussian",
    "Multinomial",
    "Pairs",
    "Poisson",
    "Text",
    "from_settings",
]
