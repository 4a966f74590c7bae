"""Seconds for a training step at the paper's size, 256 x 128, on each device."""

import common
import torch

from sklearn_bno import BNORegressor, make_windows

parser = common.parser(__doc__, record=False)
parser.add_argument("--devices", nargs="+", default=["cuda", "cpu"])
parser.add_argument("--rows", type=int, default=40)
args = parser.parse_args()
common.use_threads(args.threads)

X, y = make_windows(common.noisy_waves(20 + args.rows, (128, 256)))
rows = []
for device in args.devices:
    for architecture in ("grid", "paper"):
        model = BNORegressor(
            architecture=architecture, device=device, max_epochs=2, validation_fraction=0
        )
        last = model.fit(X, y).history_.iloc[-1]
        name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
        rows.append(
            {
                "device": name,
                "architecture": architecture,
                "s a step": last["dur"] / last["train_batch_count"],
            }
        )
common.show("The second epoch", rows)
