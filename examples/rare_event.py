"""Estimate a one-in-a-million failure by importance sampling, and check it against `Reach`.

Requests join a buffer, or are served. It fails if it overflows before it has emptied. Coin flips
are written as actions, so that the real system is a policy, and a tilted one can stand in for it.
"""

import bellmark as bm

CAPACITY, ARRIVAL = 16, 0.3
EPISODES, RUNS = 10_000, 100


def outcomes(waiting):
    if 0 < waiting < CAPACITY:
        yield "arrive", waiting + 1, 1.0, 0.0
        yield "serve", waiting - 1, 1.0, 0.0


def flips(arrival):
    return lambda _: {"arrive": arrival, "serve": 1 - arrival}


buffer, overflow = bm.from_function(outcomes, 1), bm.Reach(states=[CAPACITY])
exact = bm.evaluate(buffer, flips(ARRIVAL), overflow).start_value

# Swapping the two rates makes overflow likely, and gives every overflow the same weight.
tilted = bm.OffPolicyMonteCarlo(behaviour=flips(1 - ARRIVAL), sampling="ordinary")
run = bm.learn(
    buffer, tilted, overflow, policy=flips(ARRIVAL), episodes=EPISODES, runs=RUNS, checkpoints=0
)
estimates = run.predict(1)
plain_episodes = exact * (1 - exact) / estimates.var(ddof=1)

if __name__ == "__main__":
    print(f"Exact      {exact:.4e}")
    print(f"Estimated  {estimates[0]:.4e}, from {EPISODES:,} tilted episodes")
    print(f"Its error  {estimates.std(ddof=1) / exact:.2%}, as a deviation over {RUNS} runs")
    print(f"Plain sampling needs {plain_episodes:.1e} episodes for that:", end=" ")
    print(f"{plain_episodes / EPISODES:,.0f} times as many")
