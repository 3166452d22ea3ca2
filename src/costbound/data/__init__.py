"""Arrays, frames and files to validated batches, and parallel execution over them.

``opening.open_dataset`` returns a ``Dataset``. Its ``map_batches`` and ``reduce_batches`` run a
function over the batches.
"""
