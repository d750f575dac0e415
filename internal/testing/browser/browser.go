// Package browser drives a headless Chromium in tests, with a real mouse and keyboard. It resolves no name, and so
// reaches only 127.0.0.1.
package browser

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

const (
	patience  = 60 * time.Second
	lookEvery = 100 * time.Millisecond
)

// A Page is the one tab of a browser that ends with the test. A script that throws, or breaks the content policy,
// fails the test.
type Page struct {
	t     *testing.T
	tools *devtools
	shots int
}

// Open shows the address in a window of a desktop's size.
func Open(t *testing.T, url string) *Page {
	p := &Page{t: t, tools: launch(t)}
	p.tools.event = p.event
	var target struct{ TargetID, SessionID string }
	require.NoError(t, p.tools.call("Target.createTarget", object{"url": "about:blank"}, &target))
	require.NoError(t, p.tools.call("Target.attachToTarget", object{"targetId": target.TargetID, "flatten": true}, &target))
	p.tools.session = target.SessionID
	p.do("Runtime.enable", object{})
	p.do("Log.enable", object{})
	p.Resize(1280, 900)
	p.do("Page.navigate", object{"url": url})
	return p
}

func launch(t *testing.T) *devtools {
	cmd := exec.Command(need.Program(t, "chromium-headless-shell"), "--remote-debugging-pipe", "--user-data-dir="+t.TempDir(),
		"--log-level=3", "--disable-gpu", "--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.Env = append(os.Environ(), "DBUS_SESSION_BUS_ADDRESS=disabled:", "DBUS_SYSTEM_BUS_ADDRESS=disabled:")
	reads, out, err := os.Pipe()
	require.NoError(t, err)
	in, writes, err := os.Pipe()
	require.NoError(t, err)
	cmd.ExtraFiles = []*os.File{reads, writes}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// Its children inherit this output, so Wait returns once none can write to the directory.
	var log strings.Builder
	cmd.Stderr = &log
	cmd.WaitDelay = 10 * time.Second
	require.NoError(t, cmd.Start())
	_, _ = reads.Close(), writes.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _ = cmd.Wait(), in.Close(), out.Close()
		if t.Failed() {
			t.Log("the browser:\n", log.String())
		}
	})
	return &devtools{in: in, out: out, answers: bufio.NewReader(in)}
}

func (p *Page) event(method string, params json.RawMessage) {
	var logged struct{ Entry struct{ Source string } }
	_ = json.Unmarshal(params, &logged)
	if method == "Runtime.exceptionThrown" || method == "Log.entryAdded" && logged.Entry.Source == "security" {
		p.t.Errorf("%s: %s", method, params)
	}
}

func (p *Page) do(method string, params object) {
	p.t.Helper()
	require.NoError(p.t, p.tools.call(method, params, nil))
}

func (p *Page) evaluate(script string, value any) error {
	var answer struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	if err := p.tools.call("Runtime.evaluate", object{"expression": script, "returnByValue": true, "awaitPromise": true}, &answer); err != nil {
		return err
	}
	if answer.ExceptionDetails != nil {
		return fmt.Errorf("%s", answer.ExceptionDetails)
	}
	return json.Unmarshal(answer.Result.Value, value)
}

// Eval returns the value of a JavaScript expression.
func Eval[T any](p *Page, script string) (value T) {
	p.t.Helper()
	require.NoError(p.t, p.evaluate(script, &value), script)
	return value
}

func textOf(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => (e.innerText ?? e.textContent).replace(/\s+/g, " ").trim()).join("\n")`, selector)
}

// Text has a line for each element that matches, with what a reader sees of it.
func (p *Page) Text(selector string) string {
	p.t.Helper()
	return Eval[string](p, textOf(selector))
}

// Await waits until Text matches a regular expression.
func (p *Page) Await(selector, pattern string) {
	p.t.Helper()
	want := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); ; time.Sleep(lookEvery) {
		var text string
		err := p.evaluate(textOf(selector), &text) // it fails while a page loads
		if err == nil && want.MatchString(text) {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never matched %s: it is %q (%v), in\n%s", selector, pattern, text, err, p.Text("body"))
		}
	}
}

// Reload returns once the old document has gone.
func (p *Page) Reload() {
	p.t.Helper()
	Eval[string](p, `document.documentElement.id = "old"`)
	p.do("Page.reload", object{})
	p.Await("#old", "^$")
}

// Resize gives the window a size in CSS pixels.
func (p *Page) Resize(width, height int) {
	p.t.Helper()
	p.do("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	Eval[bool](p, `new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))`)
}

// Prefer sets the colour scheme, which is "light" or "dark".
func (p *Page) Prefer(scheme string) {
	p.t.Helper()
	p.do("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
}

// Click presses the mouse's button on an element, calls meanwhile, and lets go on the element that then matches.
func (p *Page) Click(selector string, meanwhile func()) {
	p.t.Helper()
	mouse := func(event string) {
		at := Eval[[2]float64](p, fmt.Sprintf(`(e => {
			e.scrollIntoView({block: "center"});
			const box = e.getBoundingClientRect();
			return [box.x + box.width / 2, box.y + box.height / 2];
		})(document.querySelector(%q))`, selector))
		p.do("Input.dispatchMouseEvent", object{"type": event, "x": at[0], "y": at[1], "button": "left", "clickCount": 1})
	}
	mouse("mousePressed")
	meanwhile()
	mouse("mouseReleased")
}

// Tab presses that key.
func (p *Page) Tab() { p.press("Tab", '\t') }

// Enter presses that key.
func (p *Page) Enter() { p.press("Enter", '\r') }

func (p *Page) press(key string, code rune) {
	for _, event := range []string{"keyDown", "keyUp"} {
		p.do("Input.dispatchKeyEvent", object{"type": event, "key": key, "code": key, "windowsVirtualKeyCode": code, "text": string(code)})
	}
}

//go:embed illegible.js
var illegible string

// CheckLegible fails the test for text that is small, faint or cut off, and if the page scrolls sideways. With
// go test -artifacts it leaves pictures of the page.
func (p *Page) CheckLegible() {
	p.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		p.Prefer(scheme)
		assert.Empty(p.t, Eval[[]string](p, illegible), scheme)
		if flag.Lookup("test.artifacts").Value.String() == "true" {
			p.shots++
			require.NoError(p.t, os.WriteFile(filepath.Join(p.t.ArtifactDir(), fmt.Sprint(p.shots, "-", scheme, ".png")), p.screenshot(), 0o600))
		}
	}
}

// screenshot returns the whole page as a PNG.
func (p *Page) screenshot() []byte {
	p.t.Helper()
	size := Eval[[2]int](p, `[innerWidth, document.documentElement.scrollHeight]`)
	var shot struct{ Data []byte }
	clip := object{"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1}
	require.NoError(p.t, p.tools.call("Page.captureScreenshot", object{"clip": clip, "captureBeyondViewport": true}, &shot))
	return shot.Data
}
