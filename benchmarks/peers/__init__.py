"""gpuforest and its peers side by side on a CPU: time, accuracy and peak memory.

    python -m benchmarks.peers [PART ...] [--cases NAME,NAME] [--df21 PYTHON]

The peers are scikit-learn, imbalanced-learn and, where installed, scikit-learn-intelex (oneDAL) and
ydf. deep-forest 0.1.7 (DF21) needs a Python 3.9 of its own, with numpy<1.24 and scikit-learn<1.2.
Every figure comes from a new process, warmed up on a small input, and is the best of up to five runs.
Memory is the rise in the process's peak while it works, which only Linux reports.
"""
