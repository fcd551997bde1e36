"""PPO on the cart-pole: live beside Stable-Baselines3, and compiled beside rejax.

Usage: ppo.py [warm|whole]

All have two hidden layers of 64 tanh units, 512 steps a rollout, 4 epochs of 4 minibatches, a step
size of 2.5e-4 and an entropy bonus of 0.01. A whole process ends once its greedy policy has
averaged 475 over 10 episodes at three checks in a row, which come every 10,240 steps.
"""

import statistics
import subprocess
import sys
import time

from timing import OLDER_PYTHON, alternating, verdict

CHECK_STEPS, EPISODES, ENOUGH, IN_A_ROW, MOST_CHECKS = 10_240, 10, 475, 3, 100
SEEDS = range(5)


def bellmark(seed, is_live):
    """Each contestant gives `train(steps)`, which goes on from where it was, and `score()`."""
    import bellmark as bm

    if is_live:
        import gymnasium

        world, judge = gymnasium.make_vec("CartPole-v1", 4, "sync"), gymnasium.make("CartPole-v1")
    else:
        world = judge = bm.worlds.cart_pole()
    rates = {"step_size": 2.5e-4, "critic_step_size": 2.5e-4, "entropy": 0.01}
    learner, run = bm.PPO(rollout=512, minibatch=128, epochs=4, **rates), None

    def train(steps):
        nonlocal run
        budget = {"steps": steps, "checkpoints": 0}
        if run is None:
            run = bm.learn(world, learner, bm.Discounted(0.99), seed=seed, **budget)
        else:
            run = bm.resume(run, **budget)

    return train, lambda: bm.simulate(judge, run.policies[0], EPISODES, seed).returns().mean()


def stable_baselines(seed):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    # Its fastest setting for networks this small.
    torch.set_num_threads(1)
    shape = {"n_steps": 128, "batch_size": 128, "n_epochs": 4}
    env, judge = make_vec_env("CartPole-v1", 4, seed), make_vec_env("CartPole-v1", EPISODES, seed)
    model = PPO("MlpPolicy", env, 2.5e-4, ent_coef=0.01, seed=seed, device="cpu", **shape)
    return (
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        lambda: evaluate_policy(model, judge, EPISODES)[0],
    )


def rejax(seed):
    import jax
    from rejax import PPO
    from rejax.evaluate import evaluate

    shape = {"num_envs": 4, "num_steps": 128, "num_epochs": 4, "num_minibatches": 4}
    network = {"hidden_layer_sizes": (64, 64), "activation": "tanh"}
    ppo = PPO.create(
        env="CartPole-v1", learning_rate=2.5e-4, ent_coef=0.01, agent_kwargs=network, **shape
    )
    state = jax.jit(ppo.init_state)(jax.random.PRNGKey(seed))

    @jax.jit
    def iterate(state, count):
        return jax.lax.fori_loop(0, count, lambda _, state: ppo.train_iteration(state), state)

    @jax.jit
    def play(state):
        def act(seen, _):
            return ppo.actor.apply(state.actor_ts.params, seen[None], method="_action_dist").mode()[
                0
            ]

        return evaluate(act, jax.random.PRNGKey(seed), ppo.env, ppo.env_params, EPISODES)[1].mean()

    def train(steps):
        nonlocal state
        state = jax.block_until_ready(iterate(state, steps // 512))

    return train, lambda: float(play(state))


CONTESTANTS = {
    "live": lambda seed: bellmark(seed, True),
    "Stable-Baselines3": stable_baselines,
    "compiled": lambda seed: bellmark(seed, False),
    "rejax": rejax,
}
# With the steps of a warm call, and the ratios wanted warm and for a whole process.
PAIRS = [("live", "Stable-Baselines3", 20_480, 5, 2), ("compiled", "rejax", 204_800, 1, 3)]


def pace(name, steps):
    train, _ = CONTESTANTS[name](0)
    print(alternating(lambda: train(int(steps)), repeats=2)[0][0])


def process(job, name, number):
    """The time that a process of its own takes for a job, and the figure that it prints."""
    python, start = OLDER_PYTHON if name == "rejax" else sys.executable, time.perf_counter()
    printed = subprocess.check_output([python, __file__, job, name, str(number)])
    return time.perf_counter() - start, float(printed.split()[-1])


def warm():
    print("\nWarm\n\n| Cart-pole | k steps/s | Peer | k steps/s | Ratio |")
    print("| --- | ---: | --- | ---: | ---: |")
    for ours, peer, steps, wanted, _ in PAIRS:
        turns = [[process("pace", name, steps)[1] for name in (ours, peer)] for _ in range(2)]
        mine, theirs = map(min, zip(*turns, strict=True))
        print(
            f"| {ours} | {steps / mine / 1e3:,.0f} | {peer} | {steps / theirs / 1e3:,.1f} | "
            f"{verdict(theirs / mine, least=wanted)} |",
            flush=True,
        )


def until_sustained(name, seed):
    (train, score), streak = CONTESTANTS[name](int(seed)), 0
    for check in range(1, MOST_CHECKS + 1):
        train(CHECK_STEPS)
        streak = streak + 1 if score() >= ENOUGH else 0
        if streak == IN_A_ROW:
            return print(check * CHECK_STEPS)
    sys.exit(f"{name} never kept {ENOUGH} with the seed {seed}")


def whole():
    print(f"\nA whole process: medians over {len(SEEDS)} seeds\n")
    print("| Cart-pole | s | Steps | Peer | s | Steps | Ratio |")
    print("| --- | ---: | ---: | --- | ---: | ---: | ---: |")
    for ours, peer, _, _, wanted in PAIRS:
        process("sustain", ours, 0)
        rows = [
            (*process("sustain", ours, seed), *process("sustain", peer, seed)) for seed in SEEDS
        ]
        mine, my_steps, theirs, their_steps = map(statistics.median, zip(*rows, strict=True))
        print(
            f"| {ours} | {mine:.2f} | {my_steps:,.0f} | {peer} | {theirs:.2f} | "
            f"{their_steps:,.0f} | {verdict(theirs / mine, least=wanted)} |",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) == 4:
        {"pace": pace, "sustain": until_sustained}[sys.argv[1]](*sys.argv[2:])
    else:
        for part in sys.argv[1:] or ["warm", "whole"]:
            {"warm": warm, "whole": whole}[part]()
