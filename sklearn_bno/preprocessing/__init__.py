"""The transformers of records."""

from ._interpolator import GridInterpolator
from ._pooling import PoolingTransformer
from ._transformer import RecordTransformer
from ._window_transformer import WindowTransformer
