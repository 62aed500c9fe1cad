package monitoring_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth/berth/test/internal/harness"
)

const (
	alertsFile    = "deploy/monitoring/alerts.yaml"
	alertTests    = "deploy/monitoring/alerts_test.yaml"
	dashboardFile = "deploy/monitoring/dashboard.json"
	manualFile    = "docs/monitoring.md"
)

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Promtool(t), args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

// captured returns the distinct matches of a pattern's one group, sorted.
func captured(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestTheAlertsPassTheirTests(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", harness.RepoPath(t, alertsFile))
	promtool(t, "", "test", "rules", harness.RepoPath(t, alertTests))
}

func TestEveryAlertIsSeenToFireAndIsInTheManual(t *testing.T) {
	alerts := captured(`- alert: (\w+)`, readShipped(t, alertsFile))
	if len(alerts) == 0 {
		t.Fatalf("%s has no alerts", alertsFile)
	}
	for file, pattern := range map[string]string{alertTests: `alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:`, manualFile: "\\| `(Berth\\w+)`"} {
		if diff := cmp.Diff(alerts, captured(pattern, readShipped(t, file))); diff != "" {
			t.Errorf("%s (-alerts +there):\n%s", file, diff)
		}
	}
}

type panel struct {
	Title   string
	Targets []struct{ Expr string }
}

// withoutVariables fills in a query as Grafana would for the last two hours.
func withoutVariables(query string) string {
	return strings.NewReplacer("$__rate_interval", "1m", "$__range", "2h", "$job", "berth").Replace(query)
}

func dashboardPanels(t *testing.T) []panel {
	t.Helper()
	var dashboard struct{ Panels []panel }
	must(t, json.Unmarshal([]byte(readShipped(t, dashboardFile)), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	return dashboard.Panels
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	t.Parallel()
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboardPanels(t) {
		if len(panel.Targets) == 0 {
			t.Errorf("%q has no query", panel.Title)
		}
		for j, query := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel%d_%d, expr: %q}\n", i, j, withoutVariables(query.Expr))
		}
	}
	promtool(t, "", "check", "rules", writeFile(t, "rules.yaml", rules))
}

func TestTheManualsScrapeConfigurationParses(t *testing.T) {
	t.Parallel()
	configs := captured("(?s)```yaml\n(.*?)```", readShipped(t, manualFile))
	if len(configs) != 1 {
		t.Fatalf("%s has %d YAML examples, want 1", manualFile, len(configs))
	}
	promtool(t, "", "check", "config", "--syntax-only", writeFile(t, "prometheus.yaml", configs[0]))
}

// scrapeEverySource returns the metrics of a berth with pushed targets, and of one whose Karmada is down.
func scrapeEverySource(t *testing.T) []string {
	t.Helper()
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(down.Close)
	kubeconfig := writeFile(t, "kubeconfig", fmt.Sprintf(
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}], apiVersion: v1, kind: Config}", down.URL))
	pushed, karmada := launch(t), launch(t, "--source", "karmada", "--kubeconfig", kubeconfig, "--member", "east="+kubeconfig)
	pushed.WaitReady()
	pushed.call(t, "alice", "PUT /v1/targets/east", `{"allocatable": {"cpu": 10}}`, http.StatusCreated)
	pushed.schedule(t, "alice", `{"advance": true, "workload": {"name": "slots", "requests": {"cpu": 1}}}`, "Scheduled")
	pushed.samplePlugins(t)
	return []string{pushed.scrape(t), karmada.scrape(t)}
}

func TestWhatIsShippedMatchesWhatIsExposed(t *testing.T) {
	t.Parallel()
	scrapes := scrapeEverySource(t)
	all := strings.Join(scrapes, "\n")

	t.Run("the manual lists each metric with its type and labels", func(t *testing.T) {
		var exposed []string
		for _, family := range captured(`(?m)^# TYPE (berth_.*)$`, all) {
			name, kind, _ := strings.Cut(family, " ")
			series := captured(`(?m)^`+name+`(?:_count)?(\{.*\}) `, all)
			exposed = append(exposed, strings.TrimSpace(fmt.Sprintf("%s | %s | %s", name, kind, strings.Join(captured(`(\w+)="`, strings.Join(series, "")), ", "))))
		}
		listed := captured(`(?m)^\| (berth_\w+ \| \w+ \|[^|]*?) \|`, strings.ReplaceAll(readShipped(t, manualFile), "`", ""))
		if diff := cmp.Diff(exposed, listed); diff != "" {
			t.Errorf("%s (-exposed +listed):\n%s", manualFile, diff)
		}
	})

	t.Run("the rules and the dashboard name only those", func(t *testing.T) {
		series := slices.Collect(maps.Keys(valuesOf(t, all)))
		exposed := captured(`(?m)^(\w+)`, strings.Join(series, "\n"))
		for _, file := range []string{alertsFile, alertTests, dashboardFile} {
			names := captured(`\b((?:berth|go|process)_\w+)`, readShipped(t, file))
			if len(names) == 0 {
				t.Errorf("%s names no metric", file)
			}
			for _, name := range names {
				if !slices.Contains(exposed, name) {
					t.Errorf("%s names %s, which is not exposed", file, name)
				}
			}
		}
	})

	t.Run("they follow Prometheus' conventions", func(t *testing.T) {
		for _, scrape := range scrapes {
			promtool(t, scrape, "check", "metrics")
		}
	})
}
