package browser

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"time"
)

// devtools speaks Chromium's DevTools protocol over pipes, on which each message is JSON and then a zero byte.
type devtools struct {
	in, out *os.File
	answers *bufio.Reader
	session string
	calls   int
	event   func(method string, params json.RawMessage)
}

type message struct {
	ID      int             `json:"id,omitempty"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

type object = map[string]any

// call waits for the answer, and passes on the events that come before it. The result may be nil.
func (d *devtools) call(method string, params object, result any) error {
	d.calls++
	request := message{ID: d.calls, Session: d.session, Method: method}
	var err error
	if request.Params, err = json.Marshal(params); err != nil {
		return err
	}
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if _, err := d.out.Write(append(text, 0)); err != nil {
		return err
	}
	if err := d.in.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	for {
		text, err := d.answers.ReadBytes(0)
		if err != nil {
			return fmt.Errorf("%s: %w", method, err)
		}
		var answer message
		switch err := json.Unmarshal(text[:len(text)-1], &answer); {
		case err != nil:
			return err
		case answer.ID != request.ID:
			d.event(answer.Method, answer.Params)
		case answer.Error != nil:
			return fmt.Errorf("%s: %s", method, answer.Error)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(answer.Result, result)
		}
	}
}
