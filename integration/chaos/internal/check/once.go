package check

// Pipeline checks that each input became an output or a dead letter, and that
// the outputs of each key first appear in order. It counts repeats and leaves
// it to the caller to say whether they are allowed.
func Pipeline(input, output, deadLetters []Record) Report {
	r := Report{Records: len(input)}
	sources := map[int]Record{}
	for _, in := range input {
		sources[in.ID] = in
	}
	count, ends := r.deadLetters(input, deadLetters), map[string]int64{}
	for _, out := range output {
		in, ok := sources[out.ID]
		if !ok || in.Poison || in.Key != out.Key {
			r.violate("the output at %v comes from no call that succeeded", out.place())
			continue
		}
		if count[in.ID]++; count[in.ID] > 1 || in.Forwarded {
			continue
		}
		if in.Offset < ends[in.Key] {
			r.OutOfOrder++
			r.violate("out of order: the output of %v follows that of offset %d", in.place(), ends[in.Key]-1)
		}
		ends[in.Key] = max(ends[in.Key], in.Offset+1)
	}
	for _, in := range input {
		if count[in.ID] == 0 {
			r.Lost++
			r.violate("lost: %v", in.place())
		}
		r.Repeated += max(count[in.ID]-1, 0)
	}
	return r
}

// An Account is the sum of the payments under one key.
type Account struct {
	Payments int
	Balance  int64
}

// Ledger checks accounts against input, where each record pays its ID plus one.
// It counts surplus payments as repeats, and leaves it to the caller to say
// whether they are allowed. Dead letters are outside the database, and may repeat.
func Ledger(input, deadLetters []Record, accounts map[string]Account) Report {
	r := Report{Records: len(input)}
	dead, due := r.deadLetters(input, deadLetters), map[string]Account{}
	for key := range accounts {
		due[key] = Account{}
	}
	for _, in := range input {
		if a := due[in.Key]; !in.Poison {
			due[in.Key] = Account{a.Payments + 1, a.Balance + int64(in.ID) + 1}
		} else if dead[in.ID] == 0 {
			r.Lost++
			r.violate("lost: %v", in.place())
		}
	}
	for key, want := range due {
		switch got := accounts[key]; {
		case got == want:
		case got.Payments > want.Payments && got.Balance > want.Balance:
			r.Repeated += got.Payments - want.Payments
		default:
			r.Lost += max(want.Payments-got.Payments, 1)
			r.violate("lost: account %s is %+v; want %+v", key, got, want)
		}
	}
	return r
}
