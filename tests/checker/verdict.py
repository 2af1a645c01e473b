"""The verdict and its p-value."""


def second_test(run):
    """The p-value that a persistent feature adds."""
    forward = run.evidence("walk_forward")
    return forward.p_value() if forward else run.evidence("headline").p_value(widened=2)


def check(run, compare):
    headline = run.evidence("headline")
    p_value = headline.p_value() if headline else 1
    if p_value < 0.05 and run.summary["persistent_features"]:
        p_value = max(p_value, second_test(run))
    p_value = max(p_value, compare.recomputed.get("permutation.p_value", 0))
    leak = any(finding["severity"] == "leak" for finding in run.summary["audit"])
    compare.summary("p_value", p_value)
    compare.summary("verdict", "leak_suspected" if leak else "skill" if p_value < 0.05 else "no_evidence")
