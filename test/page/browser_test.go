// Package page_test drives the page in headless Chromium, against the built binary.
package page_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/berth/berth/test/internal/harness"
)

var screenshots = flag.String("screenshots", "", "`folder` to save screenshots in")

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// chromium returns the path of the browser. Without one the test is skipped, or fails under CI=true.
func chromium(t *testing.T) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		harness.SkipOrFail(t, "%v: install Chromium, or set CHROMIUM to the path of Chrome", err)
	}
	return path
}

// tab is the page in a browser of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// open loads a page. The test fails if its script throws, or breaks its Content-Security-Policy.
func open(t *testing.T, url string) tab {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(chromium(t)), chromedp.DisableGPU, chromedp.StartTimeout(harness.Patience),
		// Chromium calls home by itself, so no name resolves.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
	)
	ctx, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			// Chromium logs each refused call, which the page shows too.
			if message.Type == chromedp.ConsoleException || message.Type == "error" && !strings.HasPrefix(message.Text, "Failed to load resource") {
				t.Errorf("console: %s", message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-done
	})
	p := tab{t, ctx}
	p.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return p
}

func run[T any](p tab, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return result
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p, chromedp.Steps(steps...))
}

func eval[T any](p tab, expression string) T {
	p.t.Helper()
	return run(p, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// click waits for an element that nothing covers, and presses it in the same turn of the page's script. A click by
// coordinates could miss, since on a busy machine the page's notice of a slow server moves all that is below it.
func (p tab) click(selector string) {
	p.t.Helper()
	p.reaches(fmt.Sprintf(`(e => {
		if (!e?.checkVisibility()) return false;
		e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect();
		if (!e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))) return false;
		e.focus();
		e.click();
		return true;
	})(document.querySelector(%q))`, selector))
}

// enter types over what a field holds.
func (p tab) enter(selector, keys string) {
	p.t.Helper()
	eval[bool](p, fmt.Sprintf(`document.querySelector(%q).select(), true`, selector))
	p.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// text returns what can be read in the first element that matches, with its white space as single spaces.
func (p tab) text(selector string) string {
	p.t.Helper()
	text := eval[string](p, fmt.Sprintf(`(e => e?.checkVisibility() ? e.innerText : "")(document.querySelector(%q))`, selector))
	return strings.Join(strings.Fields(text), " ")
}

// see waits until an element shows all the texts.
func (p tab) see(selector string, texts ...string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		shown := p.text(selector)
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("%s shows %q, want %q in it", selector, shown, text)
			}
		}
		return nil
	})
}

// reaches waits until a JavaScript expression is true.
func (p tab) reaches(expression string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		if !eval[bool](p, expression) {
			return fmt.Errorf("false: %s", expression)
		}
		return nil
	})
}

// holds fails the test unless a JavaScript expression is true.
func (p tab) holds(expression string) {
	p.t.Helper()
	if !eval[bool](p, expression) {
		p.t.Errorf("false: %s", expression)
	}
}

func (p tab) screenshot(name string) {
	p.t.Helper()
	if *screenshots == "" {
		return
	}
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), run(p, chromedp.FullScreenshot(100)), 0o600); err != nil {
		p.t.Fatal(err)
	}
}
