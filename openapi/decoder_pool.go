package openapi

import "github.com/go-json-experiment/json"

const maxIdleDecoders = 64

// decoder is the options for one body at a time, and the budget that they charge.
type decoder struct {
	options json.Options
	budget  memoryBudget
}

// decoderPool keeps idle decoders, whose options cache what they have learnt of each type.
// A sync.Pool would drop them at garbage collections.
type decoderPool struct {
	option json.Options
	idle   chan *decoder
}

func newDecoderPool(option json.Options) decoderPool {
	return decoderPool{option, make(chan *decoder, maxIdleDecoders)}
}

func (p decoderPool) get() *decoder {
	select {
	case d := <-p.idle:
		return d
	default:
	}
	d := new(decoder)
	d.options = json.JoinOptions(p.option, json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(checkListItem), json.UnmarshalFromFunc(d.budget.charge),
		json.UnmarshalFromFunc(readResources), json.UnmarshalFromFunc(readQuantity),
	)))
	return d
}

func (p decoderPool) put(d *decoder) {
	select {
	case p.idle <- d:
	default:
	}
}
