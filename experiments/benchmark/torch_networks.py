"""Our networks in PyTorch, as the peer in `networks`. It needs only torch and NumPy.

Checks its output against ours, warms up, prints a line, and then answers each line on its
standard input, `train` or `infer`, with the seconds that a round of such steps took.
"""

import sys
import time
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class IRNet(nn.Module):
    """Built from the tensors of `irnet_jax.IRNet`, so that the two are the same function."""

    def __init__(self, tensors: Any) -> None:
        super().__init__()

        def create_conv(name: str, *, transposed: bool = False, bias: bool = False) -> nn.Module:
            kernel = torch.from_numpy(tensors[f"{name}/kernel"])
            if transposed:
                layer = nn.ConvTranspose2d(*kernel.shape[2:], 3, stride=2, bias=False)
                layer.weight.data = kernel.flip(0, 1).permute(2, 3, 0, 1).contiguous()
            else:
                layer = nn.Conv2d(*kernel.shape[2:], 3, padding=1, bias=bias)
                layer.weight.data = kernel.permute(3, 2, 0, 1).contiguous()
            if bias:
                nn.init.zeros_(layer.bias)
            return layer

        def create_block(name: str, *, transposed: bool = False) -> nn.Module:
            layer = create_conv(f"{name}/conv", transposed=transposed)
            norm = nn.BatchNorm2d(layer.out_channels, eps=1e-3 if transposed else 1e-4)
            crop = [nn.ZeroPad2d((0, -1, 0, -1))] if transposed else []
            return nn.Sequential(layer, *crop, norm, nn.ReLU(inplace=True))

        def create_blocks(name: str, *indices: int) -> nn.Module:
            return nn.Sequential(*(create_block(f"{name}/{index}") for index in indices))

        self.stem, self.middle = create_blocks("stem", 0, 1, 2), create_blocks("middle", 0, 1)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                create_block(f"encoder/{i}/0"), nn.MaxPool2d(2), create_blocks(f"encoder/{i}", 1, 2)
            )
            for i in range(4)
        )
        self.up = nn.ModuleList(create_block(f"decoder/{i}/0", transposed=True) for i in range(4))
        self.skip = nn.ModuleList(create_block(f"decoder/{i}/1") for i in range(4))
        self.decoder = nn.ModuleList(create_blocks(f"decoder/{i}", 2, 3) for i in range(4))
        self.output = create_conv("output", bias=True)

    def forward(self, x: Any) -> Any:
        x, skips = self.stem(x), []
        for stage in self.encoder:
            skips.append(x)
            x = stage(x)
        x = self.middle(x)
        for up, skip_block, stage in zip(self.up, self.skip, self.decoder, strict=True):
            x = stage(up(x) + skip_block(skips.pop()))
        return self.output(x)


class CompactNet(nn.Module):
    """`irnet_jax.CompactNet` from its tensors, for images of up to 384 pixels that 16 divides."""

    def __init__(self, tensors: Any) -> None:
        super().__init__()
        self.values = nn.ParameterDict()
        for name in (name for name in tensors if "/" in name):
            value = torch.from_numpy(tensors[name])
            self.values[name] = (
                value.permute(3, 2, 0, 1) if value.ndim == 4 else value.t().contiguous()
            )
        self.depth = len({name.split("/")[1] for name in tensors if name.startswith("middle")})

    def apply_layer(self, name: str, x: Any) -> Any:
        """Features are [batch, height, width, channels], which is channels-last for conv2d."""
        kernel, bias = self.values[f"{name}/kernel"], self.values.get(f"{name}/bias")
        if kernel.ndim == 2:
            return functional.linear(x, kernel, bias)
        return functional.conv2d(x.permute(0, 3, 1, 2), kernel, bias, padding=1).permute(0, 2, 3, 1)

    def apply_residual(self, name: str, x: Any) -> Any:
        return x + self.apply_layer(
            f"{name}/second", functional.silu(self.apply_layer(f"{name}/first", _rms_norm(x)))
        )

    def apply_attention(self, name: str, x: Any) -> Any:
        normalized = _rms_norm(x := self.apply_residual(f"{name}/local", x))
        query, key, value = (
            self.apply_layer(f"{name}/{part}", normalized)
            .flatten(1, 2)
            .unflatten(2, (-1, 32))
            .transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attended = functional.scaled_dot_product_attention(
            1.5 * _rms_norm(query), _rms_norm(key), value
        )
        return x + self.apply_layer(f"{name}/output", attended.transpose(1, 2).reshape(x.shape))

    def forward(self, luminance: Any) -> Any:
        log = (luminance / luminance.mean((2, 3), keepdim=True) + 1e-3).log().permute(0, 2, 3, 1)
        differences = [
            _space_to_depth(log.diff(dim=a, append=log.narrow(a, -1, 1)), 4) for a in (1, 2)
        ]
        edges = [2 * functional.softsign(gain * d) for gain in (4, 32) for d in differences]
        pixels = torch.cat([log := _space_to_depth(log, 4), *edges], -1)
        x, skips = self.apply_layer("stem", pixels), []
        for level in (0, 1):
            skips.append(_rms_norm(self.apply_residual(f"encoder/{level}", x)))
            x = self.apply_layer(f"down/{level}", _space_to_depth(skips[-1], 2))
        sides = (torch.linspace(-1, 1, side, device=x.device) for side in x.shape[1:3])
        x = x + self.apply_layer("position", torch.stack(torch.meshgrid(*sides, indexing="ij"), -1))
        for block in range(self.depth):
            x = self.apply_attention(f"middle/{block}", x)
        for level in (1, 0):
            x = skips.pop() + _depth_to_space(self.apply_layer(f"up/{level}", _rms_norm(x)), 2)
            x = self.apply_residual(f"decoder/{level}", x)
        hidden = self.apply_layer("from_decoder", _rms_norm(x)) + self.apply_layer(
            "from_pixels", pixels
        )
        offset, fine, coarse = (0.25 * self.apply_layer("output", functional.silu(hidden))).split(
            16, -1
        )
        mean = log.mean(-1, keepdim=True)
        estimate = offset + (0.5 + 2 * fine) * (log - mean) + (0.5 + coarse) * mean
        return 0.5 * _depth_to_space(estimate, 4).exp().permute(0, 3, 1, 2)


def _rms_norm(x: Any) -> Any:
    return functional.rms_norm(x, x.shape[-1:], eps=1e-4)


def _space_to_depth(x: Any, side: int) -> Any:
    return x.unflatten(2, (-1, side)).unflatten(1, (-1, side)).transpose(2, 3).flatten(3)


def _depth_to_space(x: Any, side: int) -> Any:
    return x.unflatten(3, (side, side, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)


def main(file: str, preset: str, mode: str, num_steps: str) -> None:
    tensors, on_gpu = np.load(file), torch.cuda.is_available()
    placement = {"device": "cuda" if on_gpu else "cpu", "memory_format": torch.channels_last}
    torch.backends.cudnn.benchmark = True
    network = (IRNet(tensors) if preset == "paper" else CompactNet(tensors)).to(**placement)
    luminance, truth, expected = (
        torch.from_numpy(tensors[name])[:, None].to(**placement)
        for name in ("luminance", "truth", "expected")
    )
    with torch.no_grad():
        difference = float((network.eval()(luminance) - expected).norm() / expected.norm())
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    forward = network if mode == "eager" else torch.compile(network, mode=mode)

    def measure_seconds(training: bool, count: int) -> float:
        network.train(training)
        start = time.perf_counter()
        for _ in range(count):
            with (
                torch.autocast("cuda", torch.bfloat16, enabled=on_gpu),
                torch.set_grad_enabled(training),
            ):
                loss = functional.mse_loss(forward(luminance).float(), truth)
            if training:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        loss.item()
        return time.perf_counter() - start

    for training in (True, False):
        measure_seconds(training, min(5, int(num_steps)))
    print(difference, flush=True)
    for line in sys.stdin:
        print(measure_seconds(line.strip() == "train", int(num_steps)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
