"""The benchmark's work in NumPy and PyTorch. Prints one number a line, as the C programs do."""

import gzip
import sys
import time
import timeit
from itertools import pairwise
from pathlib import Path

import numpy as np

DATASET = Path("/usr/share/datasets/fashion-mnist")


def convert(folder: Path) -> None:
    """Writes Debian's copy of Fashion-MNIST as .npy files."""
    folder.mkdir(parents=True, exist_ok=True)
    for part in ("train", "t10k"):
        for name, rank in (("images", 3), ("labels", 1)):
            raw = gzip.decompress((DATASET / f"{part}-{name}-idx{rank}-ubyte.gz").read_bytes())
            shape = np.frombuffer(raw, ">u4", rank, offset=4)
            data = np.frombuffer(raw, np.uint8, offset=4 + 4 * rank)
            np.save(folder / f"{part}-{name}.npy", data.reshape(shape))


def add(size: int) -> None:
    x, y = np.random.default_rng(0).random((2, size // 4), np.float32)
    timer = timeit.Timer("x + y;" * 10, globals={"x": x, "y": y})
    repeats, seconds = timer.autorange()
    print(seconds * 1e8 / repeats)


def fashion(device: str, folder: Path) -> None:
    import torch

    def load(part: str) -> tuple[torch.Tensor, torch.Tensor]:
        images = torch.from_numpy(np.load(folder / f"{part}-images.npy")).to(device)
        labels = torch.from_numpy(np.load(folder / f"{part}-labels.npy")).to(device)
        return images.reshape(len(images), -1).float() / 255, labels.long()

    torch.manual_seed(0)
    layers: list[torch.nn.Module] = []
    for inputs, outputs in pairwise((784, 256, 128, 10)):
        linear = torch.nn.Linear(inputs, outputs)
        torch.nn.init.kaiming_normal_(linear.weight)
        torch.nn.init.zeros_(linear.bias)
        layers += [linear, torch.nn.ReLU(inplace=True)]
    model = torch.nn.Sequential(*layers[:-1]).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    images, labels = load("train")

    def train(count: int) -> None:
        for batch in torch.randperm(len(images), device=device)[:count].split(128):
            optimizer.zero_grad()
            logits = model(images.index_select(0, batch))
            torch.nn.functional.cross_entropy(logits, labels.index_select(0, batch)).backward()
            optimizer.step()
        if device == "cuda":
            torch.cuda.synchronize()

    train(5 * 128)
    start = time.perf_counter()
    train(len(images))
    print(time.perf_counter() - start)
    images, labels = load("t10k")
    print((model(images).argmax(1) == labels).float().mean().item())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["convert", folder]:
            convert(Path(folder))
        case ["add", size]:
            add(int(size))
        case ["fashion", device, folder]:
            fashion(device, Path(folder))
        case _:
            sys.exit(__doc__)
