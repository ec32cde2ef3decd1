//! Keyword arguments, as the engine's options and parameters.

use std::str::FromStr;

use arrow_gbdt::{Error, ParamValue, Parameter, Params};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use crate::errors::OrRaise;

/// A list of a list of names is the deepest value that a parameter has.
const MOST_NESTING: usize = 2;

/// The arguments that have not been read.
pub struct Arguments<'py>(Bound<'py, PyDict>);

impl<'py> Arguments<'py> {
    pub fn new(given: &Bound<'py, PyDict>) -> PyResult<Self> {
        given.copy().map(Self)
    }

    /// The argument that has one of `names`, with the name that it has. It may be `None`.
    fn take<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> PyResult<Option<(&'n str, Bound<'py, PyAny>)>> {
        let mut found = None;
        for name in names {
            let Some(value) = self.0.get_item(name)? else { continue };
            self.0.del_item(name)?;
            found = match found {
                Some((_, ref earlier)) if Bound::is_none(earlier) => Some((name, value)),
                Some((other, _)) if !value.is_none() => {
                    return Err(PyTypeError::new_err(format!(
                        "{other} and {name} are the same argument"
                    )));
                }
                found => found.or(Some((name, value))),
            };
        }
        Ok(found)
    }

    pub fn optional<T: FromPyObjectOwned<'py>>(&self, names: &[&str]) -> PyResult<Option<T>> {
        let given = self.take(names.iter().copied())?.filter(|(_, value)| !value.is_none());
        let convert = |(name, value): (_, Bound<'py, PyAny>)| {
            value.extract().map_err(|why| {
                let (why, py): (PyErr, _) = (Into::into(why), value.py());
                let message = format!("{name} cannot be {value:?}: {}", why.value(py));
                match why.is_instance_of::<PyOverflowError>(py) {
                    true => PyValueError::new_err(message),
                    false => PyTypeError::new_err(message),
                }
            })
        };
        given.map(convert).transpose()
    }

    /// An argument that is read from its text.
    pub fn parsed<T: FromStr<Err = Error>>(&self, name: &str) -> PyResult<Option<T>> {
        let value: Option<Bound<PyAny>> = self.optional(&[name])?;
        value.map(|value| value.str()?.to_str()?.parse().or_raise()).transpose()
    }

    /// Reads all that are left as training's parameters. If it `continues` a model, `None` clears one.
    pub fn into_params(self, continues: bool) -> PyResult<Params> {
        let mut params = Params::default();
        for parameter in Parameter::all() {
            match self.take(parameter.names())? {
                Some((name, value)) if !value.is_none() => {
                    params.set(name, convert(name, &value, 0)?)
                }
                Some((name, _)) if continues && name != "label" => params.clear(name),
                _ => Ok(()),
            }
            .or_raise()?;
        }
        // The engine has the advice for a name that it does not know.
        for name in self.0.keys() {
            params.clear(name.extract()?).map_err(|why| PyTypeError::new_err(why.to_string()))?;
        }
        Ok(params)
    }
}

fn convert(name: &str, value: &Bound<PyAny>, depth: usize) -> PyResult<ParamValue> {
    let inner = |value| convert(name, &value, depth + 1);
    Ok(if let Ok(text) = value.cast::<PyString>() {
        text.to_str()?.into()
    } else if let Ok(flag) = value.extract::<bool>() {
        flag.into()
    } else if let (Ok(fields), ..MOST_NESTING) = (value.cast::<PyDict>(), depth) {
        let field = |(key, value): (Bound<PyAny>, _)| Ok((key.str()?.to_string(), inner(value)?));
        ParamValue::Struct(fields.iter().map(field).collect::<PyResult<_>>()?)
    } else if let (Ok(_), ..MOST_NESTING) = (value.len(), depth) {
        ParamValue::List(value.try_iter()?.map(|item| inner(item?)).collect::<PyResult<_>>()?)
    } else if let Ok(whole) = value.extract() {
        ParamValue::Integer(whole)
    } else if let Ok(number) = value.extract::<f64>() {
        number.into()
    } else {
        return Err(PyTypeError::new_err(format!("{name} cannot take {value:?}")));
    })
}

/// The values of each candidate that `grids` stand for.
#[pyfunction]
pub fn combinations<'py>(
    py: Python<'py>,
    grids: Vec<Vec<(String, Vec<Bound<'py, PyAny>>)>>,
) -> PyResult<Bound<'py, PyList>> {
    PyList::new(py, arrow_gbdt::internal::combinations(grids).or_raise()?)
}
