from .catalogue import list_perturbations as list_perturbations
from .exporting import export as export
from .judging.api import stress_judge as stress_judge
from .retrieval.api import stress_retrieval as stress_retrieval
