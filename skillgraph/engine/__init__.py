"""From a task to its context: gate, seeds, walk, planner, verifier, rewriter, pack, renderer."""
