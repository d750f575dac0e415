package systemtest

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
)

// ticketFile is a variable that makes puppets meet by a ticket in a file, which like PyTorch's store any user can read.
const ticketFile = "SYSTEMTEST_TICKET"

func meetByFile() allreduce.MeetFunc {
	path := os.Getenv(ticketFile)
	if path == "" {
		return nil
	}
	return func(ctx context.Context, ticket []byte) ([]byte, error) {
		if ticket != nil {
			return nil, errors.Join(os.WriteFile(path+".new", ticket, 0o644), os.Rename(path+".new", path))
		}
		for ; ctx.Err() == nil; time.Sleep(tick) {
			if ticket, err := os.ReadFile(path); err == nil {
				return ticket, nil
			}
		}
		return nil, ctx.Err()
	}
}
