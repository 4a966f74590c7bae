"""Train a 4-layer BNO for 10,000 steps, where the paper's two layers broke down."""

import math

import common

from sklearn_bno import BNORegressor, PoolingTransformer, make_windows

parser = common.parser(__doc__)
parser.add_argument("--architecture", default="grid")
parser.add_argument("--pool", type=int, default=2)
parser.add_argument("--batch-size", type=int, default=2)
args = parser.parse_args()
common.use_threads(args.threads)

record = PoolingTransformer(args.pool).fit_transform(common.load(args.record, args.channel))
X, y = make_windows(record, length=common.LENGTH, stride=args.stride)
model = BNORegressor(
    n_layers=4,
    architecture=args.architecture,
    batch_size=args.batch_size,
    max_epochs=math.ceil(10_000 * args.batch_size / (0.9 * len(X))),
    validation_fraction=0.1,
    random_state=0,
).fit(X, y)
history = model.history_
common.show(
    f"{history['train_batch_count'].sum()} steps on {record.shape[1:]}",
    history[["train_loss", "valid_loss"]],
)
