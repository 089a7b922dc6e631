"""Trains a transformer on subband eigenvectors for SGCS, as 3GPP's study does, and compares it.

    python examples/train_transformer.py train.npy test.npy
    torchrun --nproc-per-node 4 examples/train_transformer.py train.npy test.npy --epochs 200

It uses a GPU for each process when there are any. It writes two codebooks, with the uniform
quantiser that it trained through and with a learned one, and runs `cbedge bench rate` on both.
"""

import argparse
import os
import time

import torch
from torch import Tensor, distributed, nn

from cbedge.cli.main import main as cbedge
from cbedge.codebooks import import_model
from cbedge.export import model_inputs
from cbedge.runtime import read_channels

VALUE_BITS = 2
BATCH = 64  # for each process


class Blocks(nn.Module):
    """Self-attention with a subband as a token."""

    def __init__(self, subbands: int, width: int, depth: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.02 * torch.randn(subbands, width))
        options = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        blocks = (nn.TransformerEncoderLayer(width, 4, 2 * width, **options) for _ in range(depth))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.blocks(tokens + self.positions)


class Encoder(nn.Module):
    """(batch, 2, subband, antenna) to (batch, values), between -1 and 1."""

    def __init__(self, subbands: int, antennas: int, values: int, width: int, depth: int) -> None:
        super().__init__()
        self.embed = nn.Linear(2 * antennas, width)
        self.blocks = Blocks(subbands, width, depth)
        self.compress = nn.Linear(subbands * width, values)

    def forward(self, planes: Tensor) -> Tensor:
        tokens = self.embed(planes.transpose(1, 2).flatten(2) * planes.shape[3] ** 0.5)
        return torch.tanh(self.compress(self.blocks(tokens).flatten(1)))


class Decoder(nn.Module):
    def __init__(self, subbands: int, antennas: int, values: int, width: int, depth: int) -> None:
        super().__init__()
        self.subbands = subbands
        self.expand = nn.Linear(values, subbands * width)
        self.blocks = Blocks(subbands, width, depth)
        self.project = nn.Linear(width, 2 * antennas)

    def forward(self, latent: Tensor) -> Tensor:
        tokens = self.blocks(self.expand(latent).unflatten(1, (self.subbands, -1)))
        return self.project(tokens).unflatten(2, (2, -1)).transpose(1, 2)


class Quantiser(nn.Module):
    """That of `--range -1 1`, with a gradient that passes straight through."""

    def forward(self, latent: Tensor) -> Tensor:
        cells = 2**VALUE_BITS
        level = ((latent + 1) * cells / 2).floor().clamp(0, cells - 1)
        return latent + ((level + 0.5) * 2 / cells - 1 - latent).detach()


def sgcs(output: Tensor, planes: Tensor) -> Tensor:
    """The mean of |v^H w|^2 / |w|^2, for eigenvectors v."""
    real = (planes * output).sum((1, 3))
    imaginary = (planes[:, 0] * output[:, 1] - planes[:, 1] * output[:, 0]).sum(2)
    return ((real**2 + imaginary**2) / (output.square().sum((1, 3)) + 1e-12)).mean()


def train(model: nn.Module, planes: Tensor, epochs: int) -> None:
    """Under torchrun each process takes its own part of every epoch."""
    process, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if gpu else "cpu"
    model, planes = model.to(device), planes.to(device)
    if processes > 1:
        if gpu:
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if gpu else "gloo")
        model = nn.parallel.DistributedDataParallel(model)
    share = len(planes) // processes
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, epochs * -(-share // BATCH))
    shuffler, start = torch.Generator().manual_seed(0), time.monotonic()
    for epoch in range(1, epochs + 1):
        order, scores = torch.randperm(len(planes), generator=shuffler), []
        for rows in order[process * share : (process + 1) * share].split(BATCH):
            score = sgcs(model(planes[rows]), planes[rows])
            optimiser.zero_grad()
            (-score).backward()
            optimiser.step()
            schedule.step()
            scores.append(score.detach())
        if not process:
            mean, seconds = torch.stack(scores).mean(), time.monotonic() - start
            print(f"Epoch {epoch}: training SGCS {mean:.3f}, {seconds:.0f} s on {device}.")
    if processes > 1:
        distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("train", help="channels to learn from")
    parser.add_argument("test", help="channels to score on")
    parser.add_argument("--bits", type=int, default=62, help="for each layer; an even number")
    parser.add_argument("--rank", type=int, default=1, help="the most layers")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--width", type=int, default=64, help="of a token; a multiple of 4")
    parser.add_argument("--depth", type=int, default=2, help="blocks on each side")
    options = parser.parse_args()
    if options.bits % VALUE_BITS:
        parser.error(f"--bits must be a multiple of {VALUE_BITS}")

    # The network never sees the last tenth, so that the import's score is on new channels.
    h = read_channels(options.train)
    training, validation = h[: len(h) * 9 // 10], h[len(h) * 9 // 10 :]
    given = {"input": "eigenvectors", "rank": options.rank}
    planes = torch.from_numpy(model_inputs(training, **given))
    torch.manual_seed(0)
    sizes = (*planes.shape[2:], options.bits // VALUE_BITS, options.width, options.depth)
    encoder, decoder = Encoder(*sizes), Decoder(*sizes)
    train(nn.Sequential(encoder, Quantiser(), decoder), planes, options.epochs)
    if int(os.environ.get("RANK", 0)):
        return

    given |= {"bits": options.bits, "validation": validation}
    import_model(encoder, decoder, training, range=(-1, 1), **given).save("uniform.cbk")
    import_model(encoder, decoder, training, **given).save("learned.cbk")
    ranks = ["--rank", str(options.rank)]
    cbedge(["bench", "rate", options.test, "uniform.cbk", "learned.cbk", *ranks])


if __name__ == "__main__":
    main()
