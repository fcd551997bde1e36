from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .estimation import Estimate as Estimate
from .estimation import estimate as estimate
from .fitting import fit_model as fit_model
from .improvement import Improvement as Improvement
from .improvement import improve as improve
from .reading import Log as Log
from .reading import read_log as read_log
from .targets import ActionColumn as ActionColumn

__all__: list[str]
