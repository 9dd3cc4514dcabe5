from . import errors as errors
from . import plot as plot
from .api.curve import Elbow as Elbow
from .api.curve import elbow as elbow
from .api.dataset import Dataset as Dataset
from .api.estimator import KMeans as KMeans
from .api.measures import Proposal as Proposal
from .api.measures import inertia as inertia
from .api.measures import proposal as proposal
from .api.reading import read as read
from .api.sampled import Sample as Sample
from .api.sampling import sample as sample
from .api.seeding import afkmc2 as afkmc2
from .api.seeding import afkmc2_c as afkmc2_c
from .api.seeding import kmc2 as kmc2
from .api.seeding import kmeans_parallel as kmeans_parallel
from .api.seeding import kmpp as kmpp
from .api.seeding import seed as seed

__version__: str
