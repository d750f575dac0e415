package keyfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/braid-collectives/braid/wire"
)

// Own returns a key that all processes of this user on this machine have, and no others. The first makes it.
//
// No variable says where it is, since those differ among ranks. It is kept twice: the containers of a pod share
// /dev/shm and can write there, but macOS has none, and systemd empties it at logout and /tmp by age.
func Own() (wire.Key, error) { return own("/dev/shm", "/tmp") }

// own copies the first key that it finds to the directories that lack one. Of several processes that start at
// once, all end with the key of the one that was first to write.
func own(dirs ...string) (wire.Key, error) {
	text := draw()
	for _, dir := range dirs {
		found, _, err := findOwn(dir)
		if err == nil && found != nil {
			text = found
			break
		}
	}
	var failures []error
	for i, dir := range dirs {
		kept, err := keepOwn(dir, text)
		if err != nil {
			failures = append(failures, err)
		} else if len(failures) == i {
			text = kept
		}
	}
	if len(failures) == len(dirs) {
		return nil, fmt.Errorf("no key file is given, and there is nowhere to keep a key that shuts out other users: %w", errors.Join(failures...))
	}
	return normalise(text), nil
}

// keepOwn returns the user's key in dir, which is text if there was none.
func keepOwn(dir string, text []byte) ([]byte, error) {
	for {
		found, free, err := findOwn(dir)
		if found != nil || err != nil {
			return found, err
		}
		err = publish(free, text)
		if !errors.Is(err, fs.ErrExist) {
			return text, err
		}
	}
}

// findOwn returns the user's key in dir, or else the path for one. Anyone can take a name there, so it passes
// over whatever is not a private key file of this user.
func findOwn(dir string) (text []byte, free string, err error) {
	for n := 0; ; n++ {
		name := fmt.Sprintf("braid-%d.key", os.Geteuid())
		if n > 0 {
			name = fmt.Sprintf("braid-%d.%d.key", os.Geteuid(), n)
		}
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, path, nil
		}
		if err == nil && private(info) {
			text, err = readPrivate(path)
		}
		if text != nil || err != nil {
			return text, "", err
		}
	}
}

func private(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && info.Mode()&(fs.ModeType|0o077) == 0 && info.Size() == drawnLen
}

// readPrivate judges the file that it has opened: in a directory that is not sticky, another may have taken its name.
func readPrivate(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil || !private(info) {
		return nil, err
	}
	return io.ReadAll(f)
}

// publish makes a file appear whole, unless its name is taken.
func publish(path string, text []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".braid-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = f.Write(text)
	err = errors.Join(err, f.Close())
	if err != nil {
		return err
	}
	return os.Link(f.Name(), path)
}
