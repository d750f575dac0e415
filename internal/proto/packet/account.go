package packet

// classBytes is the heap that a fragment of each class takes, with its header and as Go's allocator rounds it up.
var classBytes = [len(classes)]int64{
	fragmentBytes, fragmentBytes + 128, fragmentBytes + 1408, fragmentBytes + 2688, fragmentBytes + 5376, fragmentBytes + 9472,
	fragmentBytes + 32<<10, fragmentBytes + 64<<10, fragmentBytes + 128<<10, fragmentBytes + 256<<10,
}

const fragmentBytes, holderBytes = 288, 80 // the latter is a holder's place in a queue

// An Account counts the memory of the fragments that are booked to it, until they are released.
type Account struct{ bytes, total int64 }

// Bytes is the count.
func (a *Account) Bytes() int64 { return a.bytes }

// Total is all that has ever been counted in.
func (a *Account) Total() int64 { return a.total }

// Book counts a fragment that is not booked yet, and all who hold it now or later.
func (f *Fragment) Book(a *Account) {
	f.account = a
	f.charge(classBytes[f.class] + int64(f.holders)*holderBytes)
}

// Booked reports whether the fragment is booked to any Account.
func (f *Fragment) Booked() bool { return f.account != nil }

func (f *Fragment) charge(bytes int64) {
	if f.account != nil {
		f.account.bytes += bytes
		f.account.total += max(0, bytes)
		f.pool.booked += bytes
	}
}

// Booked is the sum of all Accounts.
func (p *Pool) Booked() int64 { return p.booked }

// Spare is the memory of the fragments that are not in use.
func (p *Pool) Spare() (bytes int64) {
	for class := range p.free {
		bytes += int64(len(p.free[class])) * classBytes[class]
	}
	return bytes
}
