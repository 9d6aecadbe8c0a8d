"""A multi-task twin SVM: each task's plane is a shared plane plus a correction of its own."""

import cvxpy as cp
import numpy as np

from twinview import Classifier, TwinFormulation, TwinPlane, weight
from twinview.data import load_digits


class MultiTaskTSVM(TwinFormulation):
    """`row_data={"task": ...}` numbers the tasks from 0, or names them."""

    C: float = 1.0
    ridge: float = 0.1
    sharing: float = weight(0.5)

    def primal(self, plane: TwinPlane) -> cp.Problem:
        (view,), (v,), task = plane.views, plane.v, plane.row_data("task")
        f_A, f_B, size = view.A @ v, view.B @ v, self.ridge * cp.sum_squares(v)
        for t in np.union1d(task.A.value, task.B.value).astype(int):
            u = view.variable(f"u_{t}")
            f_A += cp.multiply(task.A.value == t, view.A @ u)
            f_B += cp.multiply(task.B.value == t, view.B @ u)
            size += self.sharing * cp.sum_squares(u)
        far = plane.weights @ cp.pos(1 + f_B)
        return cp.Problem(cp.Minimize((cp.sum_squares(f_A) + size) / 2 + self.C * far))

    def decision_rule(self, planes: list) -> np.ndarray:
        """A row of a task that training did not see gets the shared planes."""
        distances = []
        for plane in planes:
            task = plane.row_data("task")
            own = [(task == int(name[2:])) * plane[name] for name in plane.values]
            distances.append(abs(plane.f[0] + sum(own)))
        return distances[1] - distances[0]


if __name__ == "__main__":
    (X,), digit = load_digits(["kar"])
    # In each of three tasks, tell an even digit from an odd one.
    task, y, place = (
        np.array(["0 or 1", "2 or 3", "4 or 5"])[digit // 2 % 3],
        digit % 2,
        np.arange(2000) % 200,
    )
    train, test = (digit < 6) & (place < 10), (digit < 6) & (place >= 10)
    model = Classifier(MultiTaskTSVM(), kernel="rbf")
    model.fit(X[train], y[train], row_data={"task": task[train]})
    accuracy = model.score(X[test], y[test], row_data={"task": task[test]})
    print(f"{model.certificate_}\nTest accuracy {accuracy:.1%}")
