package fleet

import (
	"maps"
	"time"
)

// BudgetID names a disruption budget. Equal names are one budget across the fleet.
type BudgetID struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Budget limits the evictions among the workloads that name it.
type Budget struct {
	BudgetID
	DisruptionsAllowed int32 `json:"disruptionsAllowed"`
	// Version rises with each update of a watched budget.
	Version uint64 `json:"-"`
}

// Spending is what preemptions took from a watched budget, whose status shows an
// eviction only some time after the victim, and its mark, are gone.
//
// It is low-level: the ledger stores it.
type Spending struct {
	// Version is that of the budget then. A later one is trusted to count the evictions.
	Version     uint64    `json:"version"`
	Disruptions int32     `json:"disruptions"`
	ExpiresAt   time.Time `json:"expiresAt"`
}

// budgets is immutable, and replaced whole.
type budgets struct {
	watched map[BudgetID]Budget
	spent   map[BudgetID]Spending
}

// Budget returns a budget as a target's report has it, else as it is watched. One
// that is unknown allows nothing.
func (s *Snapshot) Budget(t *Target, id BudgetID) Budget {
	for _, b := range t.state.report.Budgets {
		if b.BudgetID == id {
			return b
		}
	}
	return s.budgets.watched[id]
}

// WatchedBudgets returns the budgets that belong to no one target.
func (s *Snapshot) WatchedBudgets() map[BudgetID]Budget { return s.budgets.watched }

// Spendings returns the recorded spending on watched budgets.
func (s *Snapshot) Spendings() map[BudgetID]Spending { return s.budgets.spent }

// Spent returns the disruptions that are promised and that the budgets may not show yet.
func (s *Snapshot) Spent() map[BudgetID]int32 {
	spent := map[BudgetID]int32{}
	for m := range s.Marks(ID{}) {
		for _, name := range m.Budgets {
			spent[BudgetID{m.Namespace, name}] += m.Replicas
		}
	}
	for id, spending := range s.budgets.spent {
		if spending.Version >= s.budgets.watched[id].Version {
			spent[id] = max(spent[id], spending.Disruptions)
		}
	}
	return spent
}

// SetWatchedBudgets replaces the budgets that belong to no one target.
func (d *Draft) SetWatchedBudgets(watched map[BudgetID]Budget) {
	d.next.budgets = &budgets{watched, d.next.budgets.spent}
}

// SetSpending replaces the spending on a budget, and returns the old. Nil is none.
func (d *Draft) SetSpending(id BudgetID, spending *Spending) (old *Spending) {
	spent := map[BudgetID]Spending{}
	maps.Copy(spent, d.next.budgets.spent)
	if was, found := spent[id]; found {
		old = &was
	}
	delete(spent, id)
	if spending != nil {
		spent[id] = *spending
	}
	d.next.budgets = &budgets{d.next.budgets.watched, spent}
	return old
}
