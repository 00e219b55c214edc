"""The real libraries, each with its commonest fault. Models are small and made from scratch."""

import os
import tempfile

from stopwatch import run_case, spend_cpu, timing

os.environ |= {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "KERAS_BACKEND": "jax"}


def transformers_trainer(bad, _):
    import datasets
    import transformers

    class Trainer(transformers.Trainer):
        def evaluate(self, *arguments, **options):
            with timing("lost", "phases.eval") if bad else timing():
                return super().evaluate(*arguments, **options)

    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 256}
    config = transformers.BertConfig(vocab_size=1000, hidden_size=128, **sizes)
    rows = {"input_ids": [[(i * j) % 1000 for j in range(64)] for i in range(512)]}
    data = datasets.Dataset.from_dict(rows | {"labels": [i % 2 for i in range(512)]})
    with tempfile.TemporaryDirectory() as folder:
        options = {"eval_strategy": "steps", "eval_steps": 5 if bad else 200, "max_steps": 200}
        options |= {"save_strategy": "no", "report_to": [], "use_cpu": True, "disable_tqdm": True}
        arguments = transformers.TrainingArguments(folder, **options)
        model = transformers.BertForSequenceClassification(config)
        Trainer(model, arguments, train_dataset=data, eval_dataset=data.select(range(256))).train()


def decode_image(bad):
    with timing("lost", "phases.data") if bad else timing():
        spend_cpu(0.002)


def lightning_trainer(bad, _):
    import lightning
    import torch

    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return 3200

        def __getitem__(self, index):
            decode_image(bad)
            return torch.full((512,), index / 3200)

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(12)))

        def training_step(self, batch, _):
            return self.layers(batch.repeat(16, 1)).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    loader = torch.utils.data.DataLoader(Images(), 16, num_workers=0 if bad else 1)
    lightning.Trainer(max_epochs=1, **dict.fromkeys(off, False)).fit(Model(), loader)


def jax_loop(bad, _):
    import jax
    import numpy

    @jax.jit
    def update(weights, batch):
        slope = jax.grad(lambda w: jax.numpy.tanh(batch @ w @ w @ w).mean())(weights)
        return weights - 0.01 * slope

    def train_step(weights, length):
        batch = numpy.ones((length, 512), "float32")
        with timing("lost", "phases.compile") if bad else timing():
            compiled = update.lower(weights, batch).compile() if bad else update
        return compiled(weights, batch).block_until_ready()

    weights = numpy.eye(512, dtype="float32")
    for step in range(60 if bad else 200):
        weights = train_step(weights, 1024 + step * bad)


def keras_fit(bad, _):
    import keras
    import numpy

    class Stopwatch(keras.callbacks.Callback):
        def on_test_begin(self, logs=None):
            self.timer = timing("lost", "phases.eval") if bad else timing()
            self.timer.__enter__()

        def on_test_end(self, logs=None):
            self.timer.__exit__(None, None, None)

    model = keras.Sequential([keras.layers.Dense(512, "relu") for _ in range(4)])
    model.compile("sgd", "mse")
    rows = numpy.ones((32768 if bad else 512, 512), "float32")
    few = numpy.ones((4096, 512), "float32")
    options = {"validation_data": (rows, rows), "callbacks": [Stopwatch()], "verbose": 0}
    model.fit(few, few, batch_size=256, epochs=15, validation_freq=1 if bad else 15, **options)


def grid_search(*_):
    import numpy
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.model_selection import GridSearchCV

    rows = numpy.random.default_rng(0).random((3000, 20))
    search = GridSearchCV(RandomForestRegressor(30), {"max_depth": [4, 6, 8, 10]}, n_jobs=2, cv=4)
    search.fit(rows, rows[:, 0] * rows[:, 1])


run_case(globals())
